DECLARE
  target regclass := {table};
  body text := {body};
  path text := current_setting('search_path');
  member record;
BEGIN
  -- The function runs with its owner's rights and search path, so any role's writes reach the outbox.
  IF NOT EXISTS (SELECT FROM pg_proc WHERE oid = to_regproc('{prefix}record') AND prosrc = body) THEN
    PERFORM set_config('search_path',
      (SELECT string_agg(quote_ident(s), ', ') FROM unnest(current_schemas(false)) AS s) || ', pg_temp', true);
    EXECUTE format('CREATE OR REPLACE FUNCTION {prefix}record() RETURNS trigger LANGUAGE plpgsql
      SECURITY DEFINER SET search_path FROM CURRENT AS %L', body);
    REVOKE ALL ON FUNCTION {prefix}record() FROM PUBLIC;
    PERFORM set_config('search_path', path, true);
  END IF;

  -- Partitions inherit the row trigger, but not the one for TRUNCATE. Child tables inherit neither.
  -- ALWAYS makes them fire for logical replication too.
  FOR member IN
    WITH RECURSIVE family(id, depth) AS (
      SELECT target::oid, 0 UNION SELECT inhrelid, depth + 1 FROM pg_inherits JOIN family ON inhparent = id)
    SELECT id::regclass AS id, name, events, level
    FROM family, (VALUES ('{prefix}rows', 'INSERT OR UPDATE OR DELETE', 'ROW'),
      ('{prefix}truncate', 'TRUNCATE', 'STATEMENT')) AS wanted(name, events, level)
    ORDER BY depth
  LOOP
    IF NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = member.id AND tgname = member.name) THEN
      EXECUTE format('CREATE TRIGGER %I AFTER %s ON %s FOR EACH %s EXECUTE FUNCTION {prefix}record()',
        member.name, member.events, member.id, member.level);
    END IF;
    IF EXISTS (SELECT FROM pg_trigger WHERE tgrelid = member.id AND tgname = member.name AND tgenabled <> 'A') THEN
      EXECUTE format('ALTER TABLE %s ENABLE ALWAYS TRIGGER %I', member.id, member.name);
    END IF;
  END LOOP;
END
