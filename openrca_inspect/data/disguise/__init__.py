"""Cases under other names and dates, which a model cannot have learnt by heart."""
