// Local times, the sign-in link, and keeping an open page current. Every form works without this.

const dayAndTime = new Intl.DateTimeFormat(undefined, {
  month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", hourCycle: "h23",
});
for (const time of document.querySelectorAll("time")) {
  time.title = new Date(time.dateTime).toLocaleString();
  time.textContent = dayAndTime.format(new Date(time.dateTime));
}

function useSignInLink() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return;
  history.replaceState(null, "", location.pathname + location.search);
  const form = document.getElementById("sign-in");
  if (!form) return;
  form.elements.token.value = token;
  form.submit();
}
useSignInLink();
addEventListener("hashchange", useSignInLink);

const { latest, latestUrl } = document.querySelector("main")?.dataset ?? {};
const loadedAt = Date.now();

async function lookForNews() {
  if (document.hidden) return;
  const news = document.getElementById("news");
  const reply = await fetch(latestUrl, { signal: AbortSignal.timeout(10_000) }).catch(() => null);
  const isLost = !reply || reply.status >= 500;
  const isNews = !isLost && (await reply.text()) !== latest;
  // Never move an Approve button under a finger, or take away what is being read or typed.
  const isInUse = document.querySelector(".approval, .answer, details[open], input:focus");
  if (!isLost && !isInUse && (isNews || Date.now() - loadedAt > 60_000)) return location.reload();
  news.textContent = isLost ? "Guardian does not answer" : "There is news. Show it";
  news.hidden = !isLost && !isNews;
}
if (latest) {
  setInterval(lookForNews, 5000);
  document.addEventListener("visibilitychange", lookForNews);
}
