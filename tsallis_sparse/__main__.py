import sys

from tsallis_sparse.cli import main

sys.exit(main())
