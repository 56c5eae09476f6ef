-- Tables in the shape that hm-dianping and SMBMS databases have, with rows made up for the test.
CREATE TABLE tb_shop (
    id bigint(20) unsigned NOT NULL AUTO_INCREMENT PRIMARY KEY, name varchar(128) NOT NULL,
    type_id bigint(20) unsigned NOT NULL, images varchar(1024) NOT NULL, area varchar(128), address varchar(255) NOT NULL,
    x double unsigned NOT NULL, y double unsigned NOT NULL, avg_price bigint(10) unsigned,
    sold int(10) unsigned zerofill NOT NULL, comments int(10) unsigned zerofill NOT NULL, score int(2) unsigned zerofill NOT NULL,
    open_hours varchar(32), create_time timestamp NULL DEFAULT CURRENT_TIMESTAMP,
    update_time timestamp NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP, INDEX by_type (type_id)
) CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci ROW_FORMAT = Compact;

CREATE TABLE tb_shop_type (
    id bigint(20) unsigned NOT NULL AUTO_INCREMENT PRIMARY KEY, name varchar(32), icon varchar(255), sort int(3) unsigned,
    create_time timestamp NULL DEFAULT CURRENT_TIMESTAMP, update_time timestamp NULL DEFAULT CURRENT_TIMESTAMP
) CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci ROW_FORMAT = Compact;

-- Three-byte UTF-8, everything nullable, and no index on the code.
CREATE TABLE smbms_user (
    id bigint(20) NOT NULL AUTO_INCREMENT PRIMARY KEY, userCode varchar(15), userName varchar(15),
    userPassword varchar(15), phone varchar(15), userRole bigint(20)
) CHARACTER SET utf8 COLLATE utf8_unicode_ci;

-- IGNORE lets the zero date in, which MySQL refuses by default.
INSERT IGNORE INTO tb_shop VALUES
    (3, '柳下茶馆', 1, 'a.jpg,b.jpg', NULL, '河边路8号', 120.149192, 30.316078, NULL, 89, 8, 9, NULL, '2021-12-22 18:10:39', '0000-00-00 00:00:00');

INSERT INTO tb_shop_type (id, name, sort) VALUES (1, '美食', 2), (2, NULL, NULL);

INSERT INTO smbms_user VALUES (1, 'Admin', '管理员', 'hunter2', '555', 1), (2, NULL, NULL, NULL, NULL, NULL);
