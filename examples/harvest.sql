CREATE TABLE harvest_csv (hive INT, apiary STRING, breed STRING, day DATE, kg DECIMAL(5, 1))
ROW FORMAT DELIMITED FIELDS TERMINATED BY ',';

LOAD DATA LOCAL INPATH 'examples/harvest.csv' INTO TABLE harvest_csv;

CREATE TABLE harvest STORED AS PARQUET AS SELECT * FROM harvest_csv;

SELECT apiary, count(*) AS hives, sum(kg) AS honey_kg FROM harvest GROUP BY apiary ORDER BY honey_kg DESC;
