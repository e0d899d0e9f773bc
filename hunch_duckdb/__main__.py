"""The `hunch` process."""

import gc


def run() -> None:
    # Importing makes many objects and frees none. Searching them for garbage, then and again on the way out,
    # takes longer than a small command's own work.
    gc.set_threshold(500_000)
    from hunch_duckdb.cli import main

    try:
        main(prog_name="hunch")
    finally:
        gc.freeze()


# Python maps and unmaps 16 KB of stack each time a call crosses the end of a block, which an import at an
# unlucky depth does thousands of times. A large first frame gets one block with room for all the others.
run.__code__ = run.__code__.replace(co_stacksize=1 << 15)


if __name__ == "__main__":
    run()
