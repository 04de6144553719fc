#!/usr/bin/env bash
# Sets robobake up in this checkout, then:
#   ./run.sh                  runs the demo
#   ./run.sh COMMAND ...      runs `robobake COMMAND ...`
#   ./run.sh test [--all]     runs the tests; --all adds the slow ones, against real peers and servers
#   ./run.sh test --trainers  trains from an export with ms-swift and LLaMA-Factory
#   ./run.sh lint             runs ruff and mypy
#   ./run.sh bench [DATASET]  times robobake beside its peers
set -euo pipefail
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)

find_python() { # the first Python from 3.$1 to 3.$2
  for python in ${PYTHON:-} python3 python3.{11..14} "${PYENV_ROOT:-$HOME/.pyenv}"/versions/3.*/bin/python; do
    "$python" -c "import sys; sys.exit(not $1 <= sys.version_info[1] <= $2)" 2>/dev/null && echo "$python" && return
  done
  echo "This needs a Python from 3.$1 to 3.$2. Install one, or name it in PYTHON." >&2
  return 1
}

stale() { # whether the stamp $1 differs from the checksum of standard input, which is left in $wanted
  wanted=$(cksum)
  [ "$wanted" != "$(cat "$1" 2>/dev/null)" ]
}

install_packages() { # the versions in the file $2 into the environment $1, which takes Python 3.$3 to 3.$4
  local venv=$here/$1 python
  if stale "$venv/packages.stamp" < <(echo "$here"; cat "$here/$2"); then
    echo "Installing into $1 ..." >&2
    python=$(find_python "$3" "$4")
    "$python" -m venv --clear "$venv"
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --no-deps --no-compile \
      --requirement "$here/$2" >&2
    # On every core, where pip would use one. Some packages hold files that are not meant to compile.
    "$venv/bin/python" -W ignore -m compileall -qq -j 0 -x '/(tests|examples)/|_test\.py' "$venv/lib" || true
    echo "$wanted" >"$venv/packages.stamp"
  fi
}

install() { # the same, and robobake
  local venv=$here/$1
  install_packages "$@"
  # The editable install links each file, so it is repeated when one is added or removed.
  if [ ! -d "$here/build" ] || stale "$venv/robobake.stamp" < <(sources); then
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --no-deps \
      --config-settings editable_mode=strict --editable "$here" >&2
    "$venv/bin/python" -m compileall -q "$here/build"
    sources | cksum >"$venv/robobake.stamp"
  fi
}

sources() {
  cat "$here/pyproject.toml"
  (cd "$here" && find jobs loaders recipes schemas storage transforms -type f -not -name '*.pyc' | sort)
}

install_peers() {
  install .venv-all requirements/all.txt 12 12
}

install_programs() { # each argument is COMMAND:DEBIAN_PACKAGE
  local missing=()
  for pair in "$@"; do command -v "${pair%:*}" >/dev/null || missing+=("${pair#*:}"); done
  [ ${#missing[@]} -eq 0 ] && return
  command -v apt-get >/dev/null || { echo "Install ${missing[*]}, then run this again." >&2; exit 1; }
  echo "Installing ${missing[*]} ..." >&2
  local root=(env DEBIAN_FRONTEND=noninteractive)
  [ "$(id -u)" -eq 0 ] || root=(sudo "${root[@]}")
  "${root[@]}" apt-get update -qq && "${root[@]}" apt-get install -y -qq "${missing[@]}" >/dev/null
}

install .venv requirements/base.txt 11 14
case "${1:-}" in
test)
  shift
  cd "$here"
  if [[ " $* " == *" --trainers "* ]]; then
    for trainer in ms-swift llamafactory; do install_packages ".venv-$trainer" "requirements/$trainer.txt" 12 12; done
    exec .venv/bin/python -m pytest tests/trainers "$@"
  fi
  [[ " $* " == *" --all "* ]] || exec .venv/bin/python -m pytest --numprocesses auto --maxprocesses 8 "$@"
  install_programs ffmpeg:ffmpeg chromium:chromium java:default-jdk-headless mvn:maven ip:iproute2 strace:strace
  install_peers
  exec .venv-all/bin/python -m pytest --numprocesses 2 --dist loadfile "$@"
  ;;
lint)
  install_peers
  cd "$here"
  .venv-all/bin/ruff check
  .venv-all/bin/ruff format --check
  exec .venv-all/bin/mypy -p robobake.jobs -p robobake.loaders -p robobake.recipes -p robobake.schemas \
    -p robobake.storage -p robobake.transforms
  ;;
bench)
  shift
  install_programs ffmpeg:ffmpeg
  install_peers
  PYTHONPATH=$here exec "$here/.venv-all/bin/python" -m benchmarks --robobake "$here/.venv/bin/robobake" "$@"
  ;;
*)
  ROBOBAKE_COMMAND=$0 exec "$here/.venv/bin/robobake" "${@:-demo}"
  ;;
esac
