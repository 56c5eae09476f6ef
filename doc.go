// Package levee keeps read traffic off a SQL database: process memory first, then Redis, then the database.
//
// [Open] a [Client] on your go-redis client, make a [Cache] for each kind of row with [New], read with
// [Cache.Get], and change rows inside [Client.Write]. There is no Set: a value enters only through a
// load, which is what makes these hold:
//
//  1. Once a write or an invalidation returns nil, no read that starts afterwards, on any instance,
//     returns the older value or an older "not found".
//  2. Where Redis is out of reach, reads go on and are at most about one second behind. A write that
//     can't be confirmed returns [ErrPending] and is retried. Old values that Redis itself brings back,
//     by a failover or a restart, are gone within two seconds.
//  3. A change that nobody announced is seen within the TTL.
//  4. Whatever happens to Redis, the database sees at most MaxLoads queries at once from each instance.
//
// A value past its TTL, or a fallback, is served only where it is configured, and [Cache.Lookup] says so.
// A value known to be invalidated is never served.
package levee
