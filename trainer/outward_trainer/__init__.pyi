from .accuracy.certify import certify_dataset as certify_dataset
from .latent import certify_latent as certify_latent
from .lyapunov import certify_system as certify_system
from .properties.prove import prove as prove
from .prover.cluster import on_cluster as on_cluster
from .reports import figures as figures
from .reports import write_report as write_report
from .robust.exporting import export as export
