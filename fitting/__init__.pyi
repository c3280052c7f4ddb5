from .point import POINT_COLUMNS as POINT_COLUMNS
from .point import PointFit as PointFit
from .point import fit_point as fit_point
from .selection import Selection as Selection
from .selection import select_models as select_models
