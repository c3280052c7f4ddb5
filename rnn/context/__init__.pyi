from .cohort import LEARNERS as LEARNERS
from .cohort import TASK as TASK
from .cohort import Cohort as Cohort
from .streams import conditions as conditions
from .streams import converged_successors as converged_successors
from .tree import prefix_means as prefix_means
from .tree import tree_successors as tree_successors
