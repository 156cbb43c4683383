from .certify import certify_system as certify_system
from .systems import arm as arm
from .systems import from_mechanics as from_mechanics
from .systems import from_sympy as from_sympy
from .systems import write_system as write_system
