"""What reports and pages share: tables, and the rows as a person knows them."""
