"""The report: one page on a campaign, for people who did not run it."""
