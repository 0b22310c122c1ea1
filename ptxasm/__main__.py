import sys

from ptxasm.cli import main

sys.exit(main())
