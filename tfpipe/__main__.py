import sys

from tfpipe.cli.main import main

sys.exit(main())
