"""Files of known tools that are not read, so that a message can name them and say what to give instead."""

import re

from pseudotrack.evaluation.annotated import AnnotationFile

_TABLE = "a CSV of track, frame, x, y"
# By a pattern in the file's name followed by its first bytes: what it is, and what to give instead.
_KNOWN = {
    rb"\A[^\n]*_(full|meta|el|bx|sk|assemblies)\.pickle\n": (
        "one of DeepLabCut's pickles",
        "its .h5 or .csv",
    ),
    rb"\A[^\n]*\.nwb\n": ("an NWB file", "the .slp that sleap-io converts it to"),
    rb"\A[^\n]*\.(roi\n|zip\nPK.*\.roi)": (
        "a set of ImageJ's regions",
        "their measured X, Y and Slice as a CSV",
    ),
    rb"\A[^\n]*\.(xlsx?|ods|numbers)\n": ("a spreadsheet", "it saved as CSV UTF-8"),
    rb"\A[^\n]*\nMATLAB ": ("a MATLAB file", _TABLE),
    rb"instance\.score": ("SLEAP's analysis CSV", "the .slp file"),
    rb"<TrackMate|SPOT_ID|POSITION_X.*POSITION_T": (
        "TrackMate's, in the image's own units",
        f"{_TABLE} in pixels",
    ),
    rb"_error,\w+_ncams": ("Anipose's, with 3D points", "one camera's 2D file"),
    rb"pt\d+_cam\d+_X": ("DLTdv's", _TABLE),
    rb"\A[^\n]*\.xml\n.*<annotations>": ("CVAT's XML", _TABLE),
    rb'\A[^\n]*\.json\n.*"(images|annotations|categories)"': (
        "COCO's JSON",
        "the .slp that sleap-io converts it to",
    ),
    rb"\A[^\n]*\.ya?ml\n": (
        "a configuration, and no DeepLabCut project with labeled-data",
        "a file of labels",
    ),
}


def refuse_known(file: AnnotationFile, name: str, head: bytes) -> None:
    """`head` is the start of the file called `name`."""
    described = name.encode(errors="replace") + b"\n" + head
    for pattern, (what, instead) in _KNOWN.items():
        if re.search(pattern, described, re.DOTALL):
            raise file.error(f"it is {what}, which is not read. Give {instead}")
