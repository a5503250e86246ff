"""Why a row got its label."""
