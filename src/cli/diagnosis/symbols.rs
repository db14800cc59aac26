//! Turns the addresses of a rank's stack into functions, files and lines, as far as the program's files tell.

use std::collections::HashMap;
use std::fs::File;

use addr2line::Loader;
use elf::ElfStream;
use elf::abi::STT_FUNC;
use elf::endian::AnyEndian;
use elf::symbol::Symbol;
use ferrule_protocol::diagnosis::{Place, Site};

const MOST_FRAMES: usize = 3;

#[derive(Default)]
pub struct Symbols {
    /// By path and length. `None` if this host has no such file.
    modules: HashMap<(String, u64), Option<Loader>>,
    sites: HashMap<Site, Vec<Frame>>,
}

#[derive(Clone)]
struct Frame {
    function: Option<String>,
    /// A file and line, or else a module and address.
    position: String,
}

impl Symbols {
    /// The place's innermost frames, such as `swap (halo.c:12) < main (halo.c:40)`.
    pub fn describe(&mut self, place: &Place) -> Option<String> {
        let call = place.call.as_ref().map(|call| call.to_lowercase());
        let is_named = |frame: &Frame, test: &dyn Fn(&str) -> bool| frame.function.as_deref().is_some_and(test);
        // A language binding or a profiling tool may stand between the program and us.
        let is_wrapper = |name: &str| {
            call.as_ref().is_some_and(|call| name.to_lowercase().trim_start_matches('p').starts_with(call))
        };
        let frames = place.stack.iter().flat_map(|site| self.frames(site));
        let frames = frames.skip_while(|frame| is_named(frame, &is_wrapper));
        let words = frames.take_while(|frame| !is_named(frame, &|name| name == "_start")).take(MOST_FRAMES);
        let words: Vec<_> = words
            .map(|Frame { function, position }| {
                function.map_or(position.clone(), |name| format!("{name} ({position})"))
            })
            .collect();
        (!words.is_empty()).then(|| words.join(" < "))
    }

    fn frames(&mut self, site: &Site) -> Vec<Frame> {
        let frames = self.sites.entry(site.clone()).or_insert_with(|| {
            let loader = self.modules.entry((site.module.clone(), site.module_len)).or_insert_with(|| {
                std::fs::metadata(&site.module).ok().filter(|file| file.is_file() && file.len() == site.module_len)?;
                Loader::new(&site.module).ok()
            });
            let from_debug_info = loader.as_ref().and_then(|loader| inlined_frames(loader, site));
            from_debug_info.unwrap_or_else(|| {
                let function = loader.as_ref().and_then(|_| symbol(site));
                vec![Frame { function, position: site.to_string() }]
            })
        });
        frames.clone()
    }
}

/// The symbol must span the address. In a stripped file, the nearest one before it is mostly another function's.
fn symbol(site: &Site) -> Option<String> {
    let mut file = ElfStream::<AnyEndian, _>::open_stream(File::open(&site.module).ok()?).ok()?;
    let is_stripped = file.symbol_table().ok()?.is_none();
    let (symbols, names) = if is_stripped { file.dynamic_symbol_table() } else { file.symbol_table() }.ok()??;
    let spans = |symbol: &Symbol| site.address.wrapping_sub(symbol.st_value) < symbol.st_size;
    let symbol = symbols.iter().find(|symbol| symbol.st_symtype() == STT_FUNC && spans(symbol))?;
    Some(addr2line::demangle_auto(names.get(symbol.st_name as usize).ok()?.into(), None).into_owned())
}

/// One address is several frames where functions were inlined.
fn inlined_frames(loader: &Loader, site: &Site) -> Option<Vec<Frame>> {
    let mut found = loader.find_frames(site.address).ok()?;
    let frames = std::iter::from_fn(|| found.next().ok()?).map(|frame| {
        let function = frame.function.and_then(|name| Some(name.demangle().ok()?.into_owned()));
        let line = frame.location.and_then(|at| Some(format!("{}:{}", at.file?.rsplit('/').next()?, at.line?)));
        Frame { function: function.or_else(|| symbol(site)), position: line.unwrap_or_else(|| site.to_string()) }
    });
    Some(frames.collect::<Vec<_>>()).filter(|frames| !frames.is_empty())
}
