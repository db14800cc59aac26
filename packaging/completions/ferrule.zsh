#compdef ferrule mpiexec mpirun mpiexec.ferrule mpirun.ferrule
# Completes these commands in zsh, by asking `ferrule complete`.

local -a answer
answer=(${(f)"$(ferrule complete "${words[1,CURRENT-1]} $PREFIX" 2>/dev/null)"})
case $answer[1] in
words) compadd -- $answer[2,-1] ;;
commands) _command_names -e ;;
*) _files ;;
esac
