-- A row for each of the `signals` that the period has, with its number of rows and the start of its newest.
SELECT signal, count(*) AS row_count, max(start) AS newest FROM $usage WHERE signal IN $signals GROUP BY ALL
