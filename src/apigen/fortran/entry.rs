//! Writes an ABI's Fortran entries as Rust. Each converts its arguments with `ffi/fortran`, calls the private body of
//! the C function, and converts the results back. Its public names jump to it.

use std::fmt::Write;

use super::predefined::{self, SIZED_TYPES};
use super::role::{Role, Shape};
use super::routine::{self, Parameter, Routine, callback_adapter, own_call};
use crate::export::Export;
use crate::extensions::Extension;

/// The source of the module `fortran` within an ABI's `exports`.
pub fn entries(exports: &[Export], soname: &str) -> String {
    let is_standard = soname.starts_with("libmpi_abi");
    let mut writer = Writer::new(is_standard);
    for routine in routine::all(exports) {
        let entry = Entry::of(&routine, &writer);
        let mut names = vec![routine.name.to_owned()];
        names.extend(routine.has_pointer_form().then(|| format!("{}_cptr", routine.name)));
        writer.add(&names, &entry);
    }
    for (name, function, arity) in predefined::callbacks() {
        writer.add(&[name], &Entry::calling(&function, arity));
    }
    writer.add(&["MPI_F_sync_reg".into()], &Entry::calling("std::hint::black_box", 1));
    for (keyword, kind, bytes) in SIZED_TYPES.into_iter().filter(|_| is_standard) {
        writer.add(&[format!("MPI_Sizeof_{keyword}{kind}")], &Entry::calling(&format!("size_is::<{bytes}>"), 3));
    }
    writer.module("fortran")
}

/// The same for a vendor's own functions. We do not know where an unsupported one has its `ierror`, so it ends the job.
pub fn extension_entries(exports: &[Export], extensions: &[(&str, Extension)]) -> String {
    let (mut writer, routines) = (Writer::new(false), routine::all(exports));
    for &(name, extension) in extensions.iter().filter(|(name, _)| !routine::is_only_in_c(name)) {
        let entry = match extension {
            Extension::Alias(target) => {
                routines.iter().find(|routine| routine.name == target).map(|routine| Entry::of(routine, &writer))
            }
            Extension::No => Some(Entry { parameters: Vec::new(), result: "c_int", body: "0".into() }),
            _ => Some(Entry { parameters: Vec::new(), result: "()", body: format!("unsupported({name:?})") }),
        };
        entry.inspect(|entry| writer.add(&[name.into()], entry));
    }
    writer.module("fortran_extensions")
}

struct Writer {
    text: String,
    is_standard: bool,
    /// The instruction that makes a further name cheap to compile, where we know one.
    jump: Option<&'static str>,
}

impl Writer {
    fn new(is_standard: bool) -> Self {
        let jump = match std::env::var("CARGO_CFG_TARGET_ARCH").as_deref() {
            Ok("x86_64") => Some("jmp"),
            Ok("aarch64") => Some("b"),
            _ => None,
        };
        Self { text: String::new(), is_standard, jump }
    }

    fn module(self, name: &str) -> String {
        format!("mod {name} {{\nuse super::*;\nuse ferrule_ffi::fortran::*;\n{}}}\n", self.text)
    }

    /// The symbols that compilers make of a name. The standard ABI has those under which it also finds its sentinels.
    fn manglings(&self, name: &str) -> Vec<String> {
        let lower = name.to_lowercase();
        let all = [format!("{lower}_"), format!("{lower}__"), lower, name.to_uppercase()];
        all.into_iter().take(if self.is_standard { 2 } else { 4 }).collect()
    }

    fn add(&mut self, names: &[String], entry: &Entry) {
        let declared: Vec<_> = entry.parameters.iter().map(|(name, of)| format!("{name}: {of}")).collect();
        let passed: Vec<_> = entry.parameters.iter().map(|(name, _)| name.as_str()).collect();
        let (signature, passed) = (format!("({}) -> {}", declared.join(", "), entry.result), passed.join(", "));
        let target = format!("entry_{}", names[0]);
        let start = "unsafe extern \"C-unwind\" fn";
        let mut text = format!("{start} {target}{signature} {{ unsafe {{\n{}\n}} }}\n", entry.body);
        for symbol in
            names.iter().flat_map(|name| [name.clone(), format!("P{name}")]).flat_map(|name| self.manglings(&name))
        {
            let definition = match self.jump {
                Some(jump) => format!(
                    "#[unsafe(naked)] {start} {symbol}() {{ std::arch::naked_asm!(\"{jump} {{}}\", sym {target}) }}"
                ),
                None => format!("{start} {symbol}{signature} {{ unsafe {{ {target}({passed}) }} }}"),
            };
            writeln!(text, "#[unsafe(no_mangle)] {definition}").expect("a string takes any text");
        }
        self.text += &text;
    }
}

/// A Rust function. Its parameter `p3` stands for the C function's fourth, and `len3` is that string's hidden length.
struct Entry {
    parameters: Vec<(String, &'static str)>,
    result: &'static str,
    body: String,
}

impl Entry {
    fn calling(function: &str, arity: usize) -> Self {
        let names: Vec<_> = (0..arity).map(|position| format!("p{position}")).collect();
        let body = format!("{function}({});", names.join(", "));
        Self { parameters: names.into_iter().map(|name| (name, "Ref")).collect(), result: "()", body }
    }

    fn of(routine: &Routine, writer: &Writer) -> Self {
        let present = || routine.parameters.iter().enumerate().filter(|(_, parameter)| parameter.role != Role::Absent);
        let mut parameters: Vec<_> = present().map(|(position, _)| (format!("p{position}"), "Ref")).collect();
        parameters.extend(routine.has_ierror().then(|| ("ierror".into(), "Ref")));
        let is_string = |role: &Role| {
            matches!(role, Role::Text | Role::OutText | Role::Commands | Role::Arguments | Role::ArgumentTable)
        };
        let strings = present().filter(|(_, parameter)| is_string(&parameter.role));
        parameters.extend(strings.map(|(position, _)| (format!("len{position}"), "usize")));

        let mut body = own_call(routine).unwrap_or_else(|| call_of_body(routine, writer));
        let result = match &routine.export.result {
            Some(result) => {
                body += "result";
                if result.base == "double" { "f64" } else { "isize" }
            }
            None => {
                body += if routine.has_ierror() { "finish(ierror, result);" } else { "" };
                "()"
            }
        };
        Self { parameters, result, body }
    }
}

fn call_of_body(routine: &Routine, writer: &Writer) -> String {
    let conversion = |(position, parameter)| conversion(routine, position, parameter);
    let mut steps: Vec<_> = routine.parameters.iter().enumerate().map(conversion).collect();
    if let Some((first, adapter)) = callback_adapter(routine) {
        let nulls: Vec<_> =
            writer.manglings("MPI_CONVERSION_FN_NULL").into_iter().map(|name| name + " as Ref").collect();
        steps[first][0] = format!("let callbacks = {};", adapter.replace("{NULLS}", &nulls.join(", ")));
        (0..4).for_each(|offset| steps[first + offset][1] = format!("callbacks[{offset}]"));
    }
    let column = |index: usize, between| steps.iter().map(|step| &*step[index]).collect::<Vec<_>>().join(between);
    let body = &routine.export.names[0];
    format!("{}\nlet result = body_{body}({});\n{}\n", column(0, ""), column(1, ", "), column(2, ""))
}

/// The statements before the call, the C argument, and the statements after. `#` stands for the position.
fn conversion(routine: &Routine, position: usize, parameter: &Parameter) -> [String; 3] {
    let held = |value: &str, passed: &str, after: &str| [format!("let mut c# = {value};"), passed.into(), after.into()];
    let direct = |passed: &str| [String::new(), passed.into(), String::new()];
    let owned = |value: &str| held(value, "c#.as_mut_ptr() as _", "");
    let written_back = |value: &str| held(value, "c#.as_mut_ptr() as _", "c#.write_back();");
    let steps = match &parameter.role {
        Role::Absent => direct("0 as _"),
        Role::Value => direct("value(p#)"),
        Role::Numbers(_) | Role::BasePointer | Role::Word | Role::Procedure => direct("p# as _"),
        Role::NumbersOrSentinel => direct("integers::<ThisAbi>(p#) as _"),
        Role::Narrow(Shape::Scalar) => direct("value::<c_int>(p#) as _"),
        Role::Narrow(_) => owned("widened(p#, length(p0))"),
        Role::NarrowResult => held("0isize", "&mut c#", "store(p#, c# as c_int);"),
        Role::Index(Shape::Scalar) => ["store(p#, -1);", "p# as _", "count_from_one(p#, 1);"].map(String::from),
        Role::Index(_) => {
            let count = format!("p{}", position - 1);
            [format!("store({count}, 0);"), "p# as _".into(), format!("count_from_one(p#, length({count}));")]
        }
        Role::Room(false) => direct(&format!("room(p#, len{})", position + 1)),
        Role::Room(true) => written_back(&format!("Room::new(p#, len{})", position + 1)),
        Role::Choice => direct("buffer::<ThisAbi>(p#) as _"),
        Role::UnusedChoice => held("0usize", "&raw mut c# as _", ""),
        Role::Status(_) => direct("status::<ThisAbi>(p#)"),
        Role::Handle(kind) => direct(&format!("handle::<ThisAbi, arg::{kind}>(p#)")),
        Role::OutHandle(kind) => held(
            &format!("null_handle::<ThisAbi, arg::{kind}>()"),
            "&mut c#",
            &format!("store_handle::<ThisAbi, arg::{kind}>(p#, c#);"),
        ),
        Role::InOutHandle(kind) => held(
            &format!("handle::<ThisAbi, arg::{kind}>(p#)"),
            "&mut c#",
            &format!("update_handle::<ThisAbi, arg::{kind}>(p#, c#);"),
        ),
        Role::Handles(kind, length) => {
            let array = format!("Handles::<ThisAbi, arg::{kind}>::new(p#, {length})");
            if parameter.c.ctype.is_const { owned(&array) } else { written_back(&array) }
        }
        // Leading blanks count in a name and in an error string, and nowhere else.
        Role::Text if routine.stem.ends_with("set_name") || routine.stem == "add_error_string" => {
            owned("text(p#, len#)")
        }
        Role::Text => owned("word(p#, len#)"),
        Role::OutText => written_back("OutString::new::<ThisAbi>(p#, len#)"),
        Role::Arguments => owned("Words::arguments::<ThisAbi>(p#, len#, usize::from(is_root::<ThisAbi>(p4, p5)))"),
        Role::Commands => owned("Words::commands(p#, len#, length_at_root::<ThisAbi>(p0, p5, p6))"),
        Role::ArgumentTable => owned("WordTable::new::<ThisAbi>(p#, len#, length_at_root::<ThisAbi>(p0, p5, p6))"),
    };
    steps.map(|step| step.replace('#', &position.to_string()))
}
