setInterval(async () => {
  const stats = await (await fetch("?data=stats")).json();
  document.getElementById("stats").textContent = JSON.stringify(stats, null, 2);
}, 1000);
