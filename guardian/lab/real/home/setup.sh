# Turns a new test host into a home lab. $FILES is the folder `files` beside this script.
for account in pantry notes meter thumbs; do useradd --system "$account"; done
tar -c -C "$FILES" --owner=0 --group=0 --mode=u=rwX,go=rX --mtime='9 days ago' . | tar -x -C / --no-overwrite-dir
chmod +x /opt/notes/notesd /usr/local/bin/{meterd,thumbd} /usr/local/sbin/backup /home/lab/bin/feeds /srv/wiki/cgi-bin/search
echo "127.0.0.1 $(echo {pantry,start,notes,wiki}.home.arpa)" >> /etc/hosts

# The owner's data
mkdir -p /srv/{photos,backups,log/nginx} /var/www/start /home/lab/news
install -d -o pantry -g pantry -m 750 /srv/pantry/scratch
install -d -o notes -m 750 /var/lib/notes /srv/log/notes
install -d -o meter -g meter /var/lib/meterd
install -d -o thumbs -g thumbs /var/cache/thumbd
for number in 1 2 3; do
    head -c 200K /dev/urandom > /srv/photos/holiday-$number.jpg
    head -c 50K /dev/urandom > /srv/backups/pantry-$number.sql.gz
    echo "Note $number" > /var/lib/notes/note-$number.txt
done
echo '<h1>Start page</h1>' > /var/www/start/index.html
echo '<h1>Family wiki</h1>' > /srv/wiki/index.html
compose up --detach &
containers=$!

# Secrets, which guard nothing but this host
echo lab-only-beans > /etc/pantry/db_password
chown root:pantry /etc/pantry/{db_password,environment}
chown root:meter /etc/meterd.json
chmod 640 /etc/pantry/{db_password,environment} /etc/meterd.json
mosquitto_passwd -c -b /etc/mosquitto/passwd meter lab-only-volts
chown mosquitto: /etc/mosquitto/passwd
chmod 600 /etc/mosquitto/passwd
install -d -m 700 /home/lab/.ssh
ssh-keygen -q -t ed25519 -N '' -f /root/laptop-key
cp /root/laptop-key.pub /home/lab/.ssh/authorized_keys
mkdir /etc/ssl/home
for key in ca pantry; do openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out /etc/ssl/home/$key.key; done
openssl req -x509 -key /etc/ssl/home/ca.key -subj '/CN=Home CA' -days 3650 -out /etc/ssl/home/ca.crt
cat /etc/ssl/home/ca.crt >> /etc/ssl/certs/ca-certificates.crt
certify pantry.home.arpa 365

sql "CREATE ROLE pantry LOGIN PASSWORD 'lab-only-beans'" postgres
sql 'CREATE DATABASE pantry OWNER pantry STRATEGY file_copy' postgres
sql "SET ROLE pantry; CREATE TABLE items AS SELECT n AS id, 'tin ' || n AS name FROM generate_series(1, 42) n"
sed -i '0,/^host/s//host pantry pantry 127.0.0.1\/32 password\nhost/' "$PG/pg_hba.conf"
echo 'log_lock_waits = on' > "$PG/conf.d/home.conf"
printf 'SET shopping milk\nSAVE\n' | redis-cli

rm /etc/nginx/sites-enabled/default
ln -s "$SITES"/{pantry,start,notes,wiki} /etc/nginx/sites-enabled/
mkdir /home/lab/.config/systemd/user/default.target.wants
ln -s ../feeds.service /home/lab/.config/systemd/user/default.target.wants/
chown -R lab: /home/lab
loginctl enable-linger lab
systemctl enable --quiet pantry notes meterd thumbd backup.timer
nft -f /etc/nftables.conf  # no service of the test host has the right to
systemctl reload "$PG_UNIT"
systemctl restart mosquitto nginx ssh pantry notes meterd thumbd backup.timer
wait $containers
