"""Lists what would break a program that was written for a release: check_api.py COMMIT."""

import sys

import griffe


def is_about_private_bases(breakage: griffe.Breakage) -> bool:
    """Private base classes may move, since no program can name them."""
    if breakage.kind is not griffe.BreakageKind.CLASS_REMOVED_BASE:
        return False
    bases = (getattr(base, "canonical_path", base) for base in breakage.old_value)
    return all("._" in base for base in bases)


def main() -> int:
    released = griffe.load_git("turboloader", ref=sys.argv[1], search_paths=["."])
    current = griffe.load("turboloader", search_paths=["."])
    found = griffe.find_breaking_changes(released, current)
    breakages = [each for each in found if not is_about_private_bases(each)]
    for each in breakages:
        print(each.explain())
    return int(bool(breakages))


if __name__ == "__main__":
    sys.exit(main())
