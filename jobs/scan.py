"""`ganscan scan` as a Ray job: ray job submit --working-dir . -- python jobs/scan.py INPUT --out DIR ..."""

import sys

from scanner.cli.main import main

if __name__ == "__main__":
    main(["scan", *sys.argv[1:]])
