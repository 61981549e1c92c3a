"""Answers to "where did this node come from?", "what did hybridize do?" and "where did it go wrong?"."""

from mxnet.debug._check import Verdict, check
from mxnet.debug._explain import explain, where
from mxnet.debug._nan import detect_nan
from reglue.core.errors import show_all_frames

__all__ = ["Verdict", "check", "detect_nan", "explain", "show_all_frames", "where"]
