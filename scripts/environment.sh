# Sourced by the other scripts. Each keeps a Python environment of its own, made on first use.

cd "$(dirname "$0")/.."

find_python() {
    for name in ${PYTHON:-python3 python3.13 python3.12 python3.11 python3.14 python}; do
        if "$name" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$name"
            return
        fi
    done
    echo "agentsite needs Python 3.11 or newer. Install it, or name it in PYTHON." >&2
    return 1
}

# use_environment FOLDER
use_environment() {
    environment=$PWD/$1
    if ! "$environment/bin/python" -c 'import pip' 2>/dev/null; then
        python=$(find_python)
        "$python" -m venv --clear "$environment"
    fi
    PATH=$environment/bin:$PATH
}

# install_pinned NAME [PIP OPTIONS]: installs requirements/NAME.txt, unless it is as last installed.
install_pinned() {
    pins=requirements/$1.txt
    installed=$environment/installed-$1.txt
    shift
    cmp -s "$pins" "$installed" && return
    echo "Installing $pins. This is done once." >&2
    python -m pip install --quiet --disable-pip-version-check --no-deps --requirement "$pins" "$@" &&
        cp "$pins" "$installed"
}

# The built-in model's packages have no wheels for some machines, and the site runs without them.
install_local_model() {
    install_pinned local --only-binary :all: --retries 1 ||
        echo "Going on without the built-in model: its packages did not install." >&2
}

use_test_environment() {
    use_environment .venv-test
    install_pinned base
    install_pinned dev
    install_local_model
}
