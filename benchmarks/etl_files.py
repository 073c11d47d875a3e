"""Generated files with the layout, size and skew of the Yelp Open Dataset and of Amazon's CDs and Vinyl."""

from pathlib import Path

import duckdb

MACROS = """
    CREATE MACRO lot(n, salt) AS (hash(n * 31 + salt) % 1000000007) / 1000000007;
    CREATE MACRO skewed(n, salt, size) AS floor(pow(lot(n, salt), 3) * size)::BIGINT;
    CREATE MACRO code(n, letters) AS left(md5(n::VARCHAR), letters);
    CREATE MACRO asin(n) AS 'B' || lpad(n::VARCHAR, 9, '0');
    CREATE MACRO stars(n, rater, item) AS
        least(5, greatest(1, round(1.2 + 1.3 * lot(rater, 3) + 1.8 * lot(item, 4) + 2 * lot(n, 5))));
    CREATE MACRO seconds(n) AS 1100000000 + floor(sqrt(lot(n, 6)) * 500000000)::BIGINT;
    CREATE MACRO prose(n, mean) AS
        repeat('It was "good", and we would go again.' || chr(10), 1 + floor(lot(n, 7) * mean / 19)::INTEGER)
        || if(n % 20 = 0, 'Café!', '');
    CREATE MACRO tags(n, most) AS
        list_transform(range(1 + n % most), lambda tag: 'Category ' || skewed(n * 10 + tag, 8, 1300));
"""


def write_yelp(folder: Path, share: float) -> None:
    reviews, users, businesses = (round(count * share) for count in (8_600_000, 2_200_000, 160_000))
    _run(f"""
        COPY (
            SELECT code(n, 22) AS review_id, code(-rater, 22) AS user_id, code(item, 22) AS business_id,
                stars(n, rater, item) AS stars, n % 3 AS useful, 0 AS funny, 0 AS cool, prose(n, 580) AS text,
                make_timestamp(seconds(n) * 1000000) AS date
            FROM {_pairs(reviews, users, businesses)}
        ) TO '{folder}/yelp_academic_dataset_review.json';
        COPY (
            SELECT code(n, 22) AS business_id, 'Business ' || n AS name, n || ' Main St' AS address,
                'City ' || skewed(n, 9, 800) AS city, 4.0 AS stars, 7 AS review_count,
                {{'WiFi': 'free', 'Ambience': prose(n, 400)}} AS attributes,
                array_to_string(tags(n, 7), ', ') AS categories, {{'Monday': '8:0-18:30'}} AS hours
            FROM range({businesses}) AS numbers(n)
        ) TO '{folder}/yelp_academic_dataset_business.json'
    """)


def write_amazon(folder: Path, share: float) -> None:
    ratings, users, products = (round(count * share) for count in (3_700_000, 1_600_000, 540_000))
    _run(f"""
        COPY (
            SELECT 'A' || upper(code(rater, 13)), asin(item), stars(n, rater, item),
                seconds(n) // 86400 * 86400
            FROM {_pairs(ratings, users, products)}
        ) TO '{folder}/ratings_CDs_and_Vinyl.csv' (HEADER false);
        COPY (
            SELECT tags(n, 4) AS category, [prose(n, 600)] AS description, 'Album ' || n AS title,
                list_transform(range(n % 40), lambda other: asin(n + other)) AS also_buy,
                'Artist ' || skewed(n, 9, 130000) AS brand, '$9.99' AS price, asin(n) AS asin
            FROM range({products}) AS numbers(n)
        ) TO '{folder}/meta_CDs_and_Vinyl.json.gz'
    """)


def write_table(folder: Path, ratings: int) -> None:
    _run(f"""
        COPY (
            SELECT 'u' || rater AS user_id, 'i' || item AS item_id, stars(n, rater, item) AS rating,
                seconds(n) AS timestamp
            FROM {_pairs(ratings, ratings // 50, ratings // 250)}
        ) TO '{folder}/ratings.csv'
    """)


def write_log(folder: Path, events: int) -> None:
    kind = "['view', 'view', 'view', 'view', 'cart', 'purchase', 'return'][n % 7 + 1]"
    _run(f"""
        COPY (
            SELECT 'u' || rater AS user_id, 'i' || item AS item_id, seconds(n) AS timestamp, {kind} AS event,
                n % 3 + 1 AS quantity, 's' || seconds(n) // 86400 AS session_id
            FROM {_pairs(events, events // 50, events // 250)}
        ) TO '{folder}/events.csv'
    """)


def _pairs(ratings: int, users: int, items: int) -> str:
    columns = f"n, skewed(n, 1, {users}) AS rater, skewed(n, 2, {items}) AS item"
    return f"(SELECT {columns} FROM range({ratings}) AS numbers(n))"


def _run(statements: str) -> None:
    with duckdb.connect() as database:
        database.execute(f"SET enable_progress_bar = false; {MACROS} {statements}")
