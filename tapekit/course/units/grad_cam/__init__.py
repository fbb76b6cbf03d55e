"""Lesson 07: gradients to a network's feature maps, and the heatmap that they give."""

from tapekit.course import Lesson
from tapekit.course.units.grad_cam.exercises import EXERCISES
from tapekit.course.units.grad_cam.predictions import PREDICTIONS

lesson = Lesson("07-grad-cam", "Grad-CAM", predictions=PREDICTIONS, exercises=EXERCISES)
