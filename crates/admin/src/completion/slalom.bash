# shellcheck shell=bash
# Completion for bash, which asks slalom what can follow.

_slalom() {
  local line=${COMP_LINE:0:COMP_POINT} words=() word kind kept
  # bash cuts words at = and :, so put those together again.
  for word in "${COMP_WORDS[@]:0:COMP_CWORD+1}"; do
    [[ ${#words[@]} != 0 && $line != [[:space:]]* ]] || words+=("")
    line=${line#"${line%%[![:space:]]*}"}
    words[${#words[@]} - 1]+=${line:0:${#word}}
    line=${line:${#word}}
  done
  # It replaces only $2, the last of those pieces.
  local current=${words[${#words[@]} - 1]}
  local cut=${current%"$2"}
  COMPREPLY=()
  {
    IFS=$'\t' read -r kind kept
    while IFS=$'\t' read -r word _; do
      word=$kept$word
      COMPREPLY+=("${word#"$cut"}")
    done
  } < <(command slalom complete "${words[@]}" 2> /dev/null)
  case $kind in
    words) [[ ${COMPREPLY[0]-} != *= ]] || compopt -o nospace ;;
    files) compopt -o default ;;
    folders) compopt -o dirnames ;;
    programs)
      compopt -o default -o filenames
      [[ $2 == */* ]] || mapfile -t COMPREPLY < <(compgen -c -- "$2")
      ;;
  esac
}

complete -F _slalom COMMAND_NAMES
