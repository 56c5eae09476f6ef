-- +goose Up
-- Tables that exist already, as in an hm-dianping database, are left as they are.
-- MySQL can't roll DDL back, so every statement is safe to repeat.
CREATE TABLE IF NOT EXISTS tb_shop (
    id          bigint unsigned AUTO_INCREMENT PRIMARY KEY,
    name        varchar(128) NOT NULL,
    type_id     bigint unsigned NOT NULL,
    images      varchar(1024) NOT NULL,
    area        varchar(128),
    address     varchar(255) NOT NULL,
    x           double unsigned NOT NULL,
    y           double unsigned NOT NULL,
    avg_price   bigint unsigned,
    sold        int unsigned zerofill NOT NULL,
    comments    int unsigned zerofill NOT NULL,
    score       int(2) unsigned zerofill NOT NULL,
    open_hours  varchar(32),
    create_time timestamp NULL DEFAULT CURRENT_TIMESTAMP,
    update_time timestamp NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP,
    INDEX tb_shop_by_type (type_id)
) ENGINE = InnoDB CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci;

CREATE TABLE IF NOT EXISTS tb_shop_type (
    id          bigint unsigned AUTO_INCREMENT PRIMARY KEY,
    name        varchar(32),
    icon        varchar(255),
    sort        int unsigned,
    create_time timestamp NULL DEFAULT CURRENT_TIMESTAMP,
    update_time timestamp NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP
) ENGINE = InnoDB CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci;

CREATE TABLE IF NOT EXISTS smbms_user (
    id       bigint AUTO_INCREMENT PRIMARY KEY,
    userCode varchar(15) NOT NULL,
    userName varchar(15) NOT NULL,
    userRole bigint NOT NULL,
    UNIQUE INDEX smbms_user_by_code (userCode)
) ENGINE = InnoDB CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci;

CREATE TABLE IF NOT EXISTS shopd_lock (name varchar(32) PRIMARY KEY) ENGINE = InnoDB;
INSERT IGNORE INTO shopd_lock VALUES ('user codes');
