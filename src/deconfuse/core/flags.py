"""Quality flags of de-blended fluxes."""

from enum import IntEnum


class Flag(IntEnum):
    """The bits of a catalogue's `Flags_<BAND>` columns.

    Members are integers, so `catalogue["Flags_SPIRE_250"] & Flag.EDGE` works on a whole column.

    Examples
    --------
    >>> Flag.names(17)
    ['NOT_CONVERGED', 'EDGE']
    """

    NOT_CONVERGED = 1
    FALLBACK_PRIOR = 2
    MOSTLY_PRIOR = 4
    AT_BOUND = 8
    EDGE = 16
    UNOBSERVED = 32
    NOT_FITTED = 64
    RESOLVED = 128
    NEAR_RESOLVED = 256
    UNDERSIZED = 512

    @classmethod
    def names(cls, flags: int) -> list[str]:
        """Decode one value of a `Flags_<BAND>` column.

        Parameters
        ----------
        flags : int
            The bitwise OR of any members.

        Returns
        -------
        list of str
            The names of the bits that are set, lowest bit first.
        """
        return [flag.name for flag in cls if flags & flag]


FLAG_DESCRIPTIONS = {
    Flag.NOT_CONVERGED: (
        "the flux failed the R-hat, bulk ESS or tail ESS test, or its tile's noise one of the first two"
    ),
    Flag.FALLBACK_PRIOR: "there was no usable prediction, so the prior is broad or is that of a class",
    Flag.MOSTLY_PRIOR: "the maps neither halved the prior's variance nor moved the flux out of its 68 % range",
    Flag.AT_BOUND: "the posterior is truncated by the prior's upper bound",
    Flag.EDGE: "over a tenth of the beam falls on pixels that were not fitted",
    Flag.UNOBSERVED: "no usable pixel lies in the core of the beam, so there is no flux",
    Flag.NOT_FITTED: "the source's tile was not selected, so there is no flux",
    Flag.RESOLVED: "the galaxy is modelled as an exponential disc, and its flux is the total of that disc",
    Flag.NEAR_RESOLVED: "a resolved neighbour may contribute to its flux",
    Flag.UNDERSIZED: "the galaxy is probably larger than its model, so its flux is too low",
}
