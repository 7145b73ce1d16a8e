CREATE TABLE orders (
    id integer PRIMARY KEY,
    customer_id integer NOT NULL,
    total numeric(10, 2) NOT NULL,
    refunded numeric(10, 2) NOT NULL DEFAULT 0 CHECK (refunded <= total)
);
INSERT INTO orders VALUES (317, 1, 240.00), (318, 1, 19.90), (319, 2, 900.00);
