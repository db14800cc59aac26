# Completes mpiexec, mpirun and ferrule in bash, by asking `ferrule complete`.
# shellcheck shell=bash

_ferrule() {
    local answer
    mapfile -t answer < <(ferrule complete "${COMP_LINE:0:COMP_POINT}" 2>/dev/null)
    case ${answer[0]:-files} in
    words) COMPREPLY=("${answer[@]:1}") ;;
    commands) mapfile -t COMPREPLY < <(compgen -c -- "$2") && compopt -o filenames ;;
    files) COMPREPLY=() && compopt -o default ;;
    esac
}

complete -F _ferrule ferrule mpiexec mpirun mpiexec.ferrule mpirun.ferrule
