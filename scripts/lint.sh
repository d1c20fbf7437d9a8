#!/usr/bin/env bash
# Runs every linter and reports all that fail, or reformats the sources.
#
#   scripts/lint.sh BUILD_FOLDER | --fix
set -euo pipefail
source "$(dirname "$0")/common.sh"
PATH=$VENV/bin:$PATH

files() {
  git ls-files --cached --others --exclude-standard -- "$@" | while read -r file; do
    [[ ! -f $file ]] || echo "$file"
  done
}
mapfile -t cpp < <(files '*.c' '*.cpp' '*.cu' '*.h' '*.hpp' '*.inc')
mapfile -t typed_python < <(files '*.py' ':!tests/')
mapfile -t shell < <(files '*.sh' '*.bash' .ci/run)

if [[ $1 == --fix ]]; then
  clang-format-19 -i "${cpp[@]}"
  ruff check --quiet --select I --fix
  ruff format --quiet
  exit
fi

failed=()
check() {
  echo "== $1"
  "${@:2}" || failed+=("$1")
}
check clang-format clang-format-19 --dry-run --Werror "${cpp[@]}"
check includes python scripts/check_includes.py
check shaders python scripts/shaders.py --check
check ruff ruff check --quiet
check 'ruff format' ruff format --quiet --diff
check mypy mypy --cache-dir "$QUERN_DEV_CACHE/mypy" "${typed_python[@]}"
check shellcheck shellcheck --external-sources --source-path=SCRIPTDIR "${shell[@]}"
check clang-tidy python scripts/tidy.py "$1" --cache "$QUERN_DEV_CACHE/tidy"
check 'clang-tidy, C' "$(command -v clang-tidy-22 || echo clang-tidy-19)" --quiet examples/*.c -- -Iinclude

if ((${#failed[@]} > 0)); then
  printf 'failed: %s\n' "${failed[@]}" >&2
  exit 1
fi
