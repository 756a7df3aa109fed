#compdef COMMAND_NAMES
# Completion for zsh, which asks slalom what can follow.

_slalom() {
  local -a lines spaced joined
  local line word tab=$'\t'
  lines=("${(@f)$(command slalom complete "${(@Q)words[1,CURRENT-1]}" "$PREFIX" 2> /dev/null)}")
  compset -p ${#${lines[1]#*$tab}}
  case ${lines[1]%%$tab*} in
    files) _files ;;
    folders) _files -/ ;;
    programs) if [[ $PREFIX == */* ]]; then _files; else _command_names -e; fi ;;
    words)
      for line in "${(@)lines[2,-1]}"; do
        word=${line%%$tab*}
        line=${${line/$tab/:}%:}
        if [[ $word == *= ]]; then joined+=("$line"); else spaced+=("$line"); fi
      done
      _describe argument spaced -- joined -S ''
      ;;
  esac
}

# The first when the file is found in fpath, the second when it is sourced.
if [[ $funcstack[1] == _slalom ]]; then _slalom "$@"; else compdef _slalom COMMAND_NAMES; fi
