-- `stated_facts` over the whole period.
SELECT signal, labels, value, min(first) AS first, max(last) AS last,
    any_value(namespace) AS namespace, any_value(pod) AS pod, any_value(container) AS container, any_value(node) AS node
FROM $stated_facts
GROUP BY signal, labels, value
ORDER BY last
