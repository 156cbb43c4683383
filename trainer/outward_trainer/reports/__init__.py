"""Shows a certificate: as one HTML page, or as matplotlib figures. The verdict is always the checker's."""

from outward_trainer.reports.page import figures, write_report

__all__ = ["figures", "write_report"]
