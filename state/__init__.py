"""What Guardian keeps on disk: the journal, the ledger, cases, changes and cursors."""
