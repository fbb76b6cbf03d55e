"""From a trace to findings. It needs no TensorFlow."""

from tapekit.diagnose.diagnosis import Diagnosis, diagnose
from tapekit.diagnose.finding import Finding

__all__ = ["Diagnosis", "Finding", "diagnose"]
