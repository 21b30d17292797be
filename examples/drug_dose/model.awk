# The concentration of a drug in the blood after a dose by mouth, at the times in a CSV file.
# The gut empties into the blood at the rate ka, and the body clears it at the rate ke.
BEGIN {
    FS = ","
    dose = 320
    print "hours concentration"
}

$1 ~ /^[0-9.]+$/ {
    printf "%s %.12g\n", $1, dose * ka / (volume * (ka - ke)) * (exp(-ke * $1) - exp(-ka * $1))
}
