"""Notes, warnings and next steps that can be shown in brief."""


class Remark(str):
    """A lead that stands alone, and then its detail. Results offer remarks as plain text.

    >>> remark = Remark("St. Bernard has 3 photos.", "Add some.")
    >>> remark, lead_of(remark)
    ('St. Bernard has 3 photos. Add some.', 'St. Bernard has 3 photos.')
    """

    lead: str
    detail: str

    def __new__(cls, lead: str, detail: str = "") -> "Remark":
        remark = super().__new__(cls, f"{lead} {detail}" if detail else lead)
        remark.lead, remark.detail = lead, detail
        return remark


def lead_of(remark: str) -> str:
    """Return a remark's lead. Plain text is all lead."""
    return remark.lead if isinstance(remark, Remark) else remark
