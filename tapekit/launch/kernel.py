"""The kernel that `tapekit lab` starts: IPython's own, with TensorFlow's logs turned off."""

import runpy

from tapekit.launch.quiet import quiet_tensorflow

if __name__ == "__main__":
    with quiet_tensorflow():
        runpy.run_module("ipykernel_launcher", run_name="__main__")
