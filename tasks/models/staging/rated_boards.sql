-- A row for each GPU, with the power that it is built for, and its tensor cores' clock at their peak.
-- A card that the vendor's ratings lack is built for at least its power limit, and the most that it was seen to draw.
-- config: around
SELECT gpu_uuid, coalesce(watts, most_watts) AS rated_watts, hertz AS rated_hertz
FROM $boards LEFT JOIN $model_ratings USING (model)
