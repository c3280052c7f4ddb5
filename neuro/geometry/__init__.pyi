from .ultrametric import Ultrametricity as Ultrametricity
from .ultrametric import gaussian_ultrametric_null as gaussian_ultrametric_null
from .ultrametric import triplet_ratios as triplet_ratios
from .ultrametric import ultrametric_content as ultrametric_content
