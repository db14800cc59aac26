# Completes mpiexec, mpirun and ferrule in fish, by asking `ferrule complete`.

function __ferrule_complete
    set -l answer (ferrule complete (commandline --current-process --cut-at-cursor) 2>/dev/null)
    set -l begun (commandline --current-token --cut-at-cursor)
    switch "$answer[1]"
        case words
            string join \n -- $answer[2..]
        case commands
            complete --do-complete "$begun"
        case '*'
            __fish_complete_path "$begun"
    end
end

# The file is loaded once for each of its names.
for command in ferrule mpiexec mpirun mpiexec.ferrule mpirun.ferrule
    complete --command $command --erase
    complete --command $command --no-files --arguments '(__ferrule_complete)'
end
