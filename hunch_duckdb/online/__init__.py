"""One row at a time, for an application: `judge`, its traffic log and its shadow specs."""
