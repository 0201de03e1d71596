require ["vnd.dovecot.pipe", "copy", "imapsieve", "environment", "variables"];

if environment :matches "imap.user" "*" {
  set "user" "${1}";
}
# To delete a spam is not to call it ham.
if environment :is "imap.mailbox" "Junk" {
  pipe :copy "learn" ["spam", "${user}"];
} elsif not environment :is "imap.mailbox" ["Trash", "Deleted Items", "Deleted Messages"] {
  pipe :copy "learn" ["ham", "${user}"];
}
