# Completion for bash. Commands and flags come from the program's own help, so they are never out of date.
# shellcheck shell=bash

_quern() {
  local program=$1 word=$2 before=$3 choices
  if ((COMP_CWORD == 1)); then
    choices=$("$program" --help | sed -n 's/^  \([a-z-]*\)  .*/\1/p')
  elif [[ $word == -* ]]; then
    choices=$("$program" "${COMP_WORDS[1]}" --help 2>/dev/null | sed -n 's/^  \(-[^ ]*\( -[^ ]*\)*\).*/\1/p' | tr -d ,)
  elif [[ $before == -hf || ${COMP_WORDS[1]} == rm ]]; then
    choices=$("$program" list 2>/dev/null | cut -d ' ' -f 1)
  else
    return
  fi
  # Not compgen, which would expand whatever a folder's name holds.
  local choice
  while read -r choice; do
    [[ -n $choice && $choice == "$word"* ]] && COMPREPLY+=("$choice")
  done < <(tr ' ' '\n' <<<"$choices")
  return 0
}

complete -o default -F _quern quern
