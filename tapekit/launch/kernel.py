"""The kernel that `tapekit lab` starts: IPython's own, with TensorFlow's logs turned off."""

import runpy
import sys

from tapekit.launch.quiet import quiet_tensorflow

if __name__ == "__main__":
    # `-P` keeps a learner's files from shadowing the kernel's modules. Last on the path, they can still be imported.
    sys.path.append("")
    with quiet_tensorflow():
        runpy.run_module("ipykernel_launcher", run_name="__main__")
