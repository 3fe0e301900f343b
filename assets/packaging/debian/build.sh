#!/bin/sh
# Packs a built binary as a .deb in the working directory, and prints the file's name.
# ../build.sh runs this on the portable binary.
set -eu
binary=${1:?give the path of the built rocount-top}
source=$(dirname "$0")/../../..
version=$("$binary" --version | cut -d ' ' -f 2)
maintainer="${DEBFULLNAME:-The rocount-top authors} <${DEBEMAIL:-nobody@example.org}>"
architecture=$(dpkg --print-architecture)
glibc=$(objdump -p "$binary" | sed -n 's/.* GLIBC_\([0-9.]*\)$/\1/p' | sort -V | tail -n 1)
unwinder=$(objdump -p "$binary" | sed -n 's/.*NEEDED *libgcc_s.*/, libgcc-s1/p')

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
chmod 755 "$stage"
umask 022
put() { install -D -m 644 /dev/stdin "$stage/$1"; }

install -D "$binary" "$stage/usr/bin/rocount-top"
strip --remove-section=.comment --remove-section=.note "$stage/usr/bin/rocount-top"
"$binary" man | gzip -9n | put usr/share/man/man1/rocount-top.1.gz
"$binary" completions bash | put usr/share/bash-completion/completions/rocount-top
"$binary" completions zsh | put usr/share/zsh/vendor-completions/_rocount-top
"$binary" completions fish | put usr/share/fish/vendor_completions.d/rocount-top.fish
put usr/lib/systemd/system/rocount-top.service <"$source/assets/packaging/systemd/rocount-top.service"
put usr/share/doc/rocount-top/copyright <"$source/LICENSE"
for script in postinst prerm postrm; do
    install -D "$source/assets/packaging/debian/$script" "$stage/DEBIAN/$script"
done

# The data files that the manual links to come along. Its links to source code are dropped.
data='\]\(\.\./((assets|themes)/([^)]*/)?([^)/]*\.[a-z]+))\)'
for file in $(grep -hoE "$data" "$source"/docs/*.md | sed -E "s#$data#\1#" | sort -u); do
    put "usr/share/rocount-top/$(basename "$file")" <"$source/$file"
done
for image in "$source"/docs/images/*.png; do
    put "usr/share/doc/rocount-top/images/$(basename "$image")" <"$image"
done
for page in "$source"/docs/*.md; do
    sed -E -e "s#$data#](../../rocount-top/\4)#g" \
        -e 's#\[([^]]*)\]\(\.\./(assets|src|tests)/[^)]*\)#\1#g' "$page" |
        put "usr/share/doc/rocount-top/$(basename "$page")"
done

gzip -9n <<END | put usr/share/doc/rocount-top/changelog.gz
rocount-top ($version) unstable; urgency=medium

  * Version $version.

 -- $maintainer  $(date --rfc-email --utc --reference "$binary")
END
put DEBIAN/control <<END
Package: rocount-top
Version: $version
Architecture: $architecture
Maintainer: $maintainer
Section: utils
Priority: optional
Depends: libc6 (>= $glibc)$unwinder
Suggests: openssh-client
Installed-Size: $(du -sk "$stage" | cut -f 1)
Description: terminal monitor for GPU hardware counters
 It shows what AMD and NVIDIA GPUs are really doing, records that, and
 offers it to Prometheus. Its service is installed, and not enabled.
END
(cd "$stage" && find usr -type f -exec md5sum {} +) | put DEBIAN/md5sums
package=rocount-top_${version}_$architecture.deb
dpkg-deb --root-owner-group -Zgzip --build "$stage" "$package" >/dev/null
echo "$package"
