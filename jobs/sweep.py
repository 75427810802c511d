"""`ganscan sweep` as a Ray job: ray job submit --working-dir . -- python jobs/sweep.py INPUT --out DIR ..."""

import sys

from scanner.cli.main import main

if __name__ == "__main__":
    main(["sweep", *sys.argv[1:]])
