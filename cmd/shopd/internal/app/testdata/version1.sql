-- Rows as version 1 of the tables holds them. Every later version must read them the same.
INSERT INTO tb_shop (name, type_id, images, area, address, x, y, avg_price, sold, comments, score, open_hours, create_time, update_time)
VALUES ('柳下茶馆', 1, 'a.jpg,b.jpg', NULL, '河边路8号', 120.149192, 30.316078, NULL, 89, 8, 9, NULL, '2021-12-22 18:10:39', NULL);

INSERT INTO tb_shop_type (name, sort) VALUES ('美食', 2), (NULL, NULL);

INSERT INTO smbms_user (userCode, userName, userRole) VALUES ('Admin', '管理员', 1);
